-- Gives an older run file the tables of format 6, as empty temporary ones.
CREATE TEMP TABLE site_details (site_id INTEGER PRIMARY KEY, details_id, module_id, is_backward);
CREATE TEMP TABLE product_sums (site_id, name_id, flops);
CREATE TEMP TABLE work_details (work_key INTEGER PRIMARY KEY, details_id);
CREATE TEMP TABLE sync_events (api_call_id INTEGER PRIMARY KEY, stream, awaited_stream, record_call_id);
CREATE TEMP VIEW IF NOT EXISTS syncs AS SELECT * FROM sync_events;
