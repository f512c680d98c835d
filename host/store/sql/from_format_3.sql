-- Gives an older run file the summaries of format 4, as empty temporary tables.
CREATE TEMP TABLE time_blocks (events);
CREATE TEMP TABLE memory_peaks (device_name_id);
CREATE TEMP TABLE range_sums (calls);
