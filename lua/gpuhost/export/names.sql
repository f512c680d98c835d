-- The name of each id in the JSON list ?1; NULL if the id has none.
SELECT value AS id, (SELECT CAST(text AS TEXT) FROM names WHERE names.id = value) AS text FROM json_each(?1)
