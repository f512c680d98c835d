-- The names of the calls that may wait.
SELECT id, text FROM names
WHERE length(text) < 64
  AND (text GLOB '*Synchronize*' OR text GLOB '*Event*' OR text GLOB '*Memcpy*' OR text GLOB '*Free*')
