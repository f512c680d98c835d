-- API calls from :from_ns on, by id. The JSON list :backward_sites has the sites of PyTorch's backward pass.
SELECT start_ns, coalesce(end_ns, start_ns), id, site_id, name_id, process, thread,
       iif(:backward_sites IS NULL, 0, site_id IN (SELECT value FROM json_each(:backward_sites)))
FROM nearby_api_call_events WHERE start_ns >= :from_ns
