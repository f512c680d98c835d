-- For each table of today's schema, the statement that fills it with the rows of the attached file `checked`.
-- An older format lacks some columns. SQLite would number a row that has no id, so a blob stands in for a missing id.
SELECT t.name, printf('INSERT INTO main.%s (%s) SELECT %s FROM checked.%s', t.name, group_concat(c.name),
                      group_concat(iif(c.name = 'id', 'ifnull(id, zeroblob(0))', c.name)), t.name)
FROM main.sqlite_master AS t, pragma_table_info(t.name, 'main') AS c
WHERE t.type = 'table' AND t.name IN (SELECT name FROM checked.sqlite_master WHERE type = 'table')
  AND c.name IN (SELECT name FROM pragma_table_info(t.name, 'checked'))
GROUP BY t.name
