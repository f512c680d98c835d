-- Gives an older run file the tables of format 7, as empty temporary ones.
-- gh_stored_text_cover may have made the views already.
CREATE TEMP TABLE line_counts (
  kernel_id, position, file_id, line, text_id, instructions, sectors, ideal_sectors, wavefronts, ideal_wavefronts,
  divergent_branches
);
CREATE TEMP TABLE kernel_advice (kernel_id, name_id, text_id, speedup_ppm, is_local);
CREATE TEMP VIEW IF NOT EXISTS source_counts AS
SELECT kernel_id, NULL AS file, line, NULL AS text, instructions, sectors, ideal_sectors, wavefronts, ideal_wavefronts,
       divergent_branches
FROM line_counts;
CREATE TEMP VIEW IF NOT EXISTS advice AS
SELECT kernel_id, NULL AS rule, NULL AS text, NULL AS speedup_share, is_local FROM kernel_advice;
