-- The names whose ids are in the JSON list ?1.
SELECT id, CAST(text AS TEXT) AS text FROM names WHERE id IN (SELECT value FROM json_each(?1))
