/* What the rest of host/tensor knows of storage. */
#pragma once
#include "tensor/device.h"

/* Drops one reference. Never calls a driver, unless it was the last to an otherwise closed device. */
void gh_storage_release(gh_storage *storage);

/* A new handle to `array`, which lies in the storage of `base`. */
gh_status gh_tensor_derive(const gh_tensor *base, const gh_array *array, gh_tensor **out);
