/* Products in our own kernel gh_product, for those that cuBLASLt refuses. */
#pragma once
#include "device/cuda/operands.h"

/* An operand that has the result's shape, as an array of three axes. */
gh_array gh_product_array(const gh_cuda_product *product, const gh_cuda_matrices *matrices);

/* The product has no bias. */
gh_status gh_queue_own_product(const gh_queue *queue, const gh_cuda_product *product);
