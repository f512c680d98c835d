-- Gives an imported run the sources and metrics of the run file ?1, which the script wrote under the tool. The
-- two files have different clocks, so the metrics lose their times.
ATTACH ?1 AS own;
BEGIN;
INSERT OR REPLACE INTO main.source_files SELECT path, role, text FROM own.sources;
INSERT INTO main.names (text) SELECT DISTINCT name FROM own.metrics WHERE name NOT IN (SELECT text FROM main.names);
INSERT INTO main.metric_events (name_id, value, step)
SELECT known.id, metrics.value, metrics.step
FROM own.metrics JOIN (SELECT text, min(id) AS id FROM main.names GROUP BY text) AS known ON known.text = metrics.name
ORDER BY metrics.id;
COMMIT;
