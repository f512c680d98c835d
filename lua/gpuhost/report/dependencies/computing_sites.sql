-- PyTorch's operators on tensors, which never wait for a collective.
SELECT sites.id FROM main.sites JOIN names ON names.id = name_id WHERE text GLOB 'aten::*'
