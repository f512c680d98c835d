#include "dense_product.h"

#include <algorithm>
#include <cstring>

namespace fake_library {
namespace {

using Lanes = float __attribute__((vector_size(32)));
constexpr int64_t tile_rows = 4, tile_cols = 16, panel_depth = 256;

// Adds a[m, depth] * panel[depth, cols] to c, keeping a tile of sums in registers.
__attribute__((target_clones("avx2", "default"))) void add_panel(int64_t m, int64_t cols, int64_t depth,
                                                                 const float *a, int64_t a_stride,
                                                                 const Lanes (*panel)[2], float *c,
                                                                 int64_t c_stride)
{
    for (int64_t row = 0; row < m; row += tile_rows) {
        const float *a_rows[tile_rows];
        for (int64_t i = 0; i < tile_rows; i++)
            a_rows[i] = a + std::min(row + i, m - 1) * a_stride;
        Lanes sums[tile_rows][2] = {};
        for (int64_t p = 0; p < depth; p++)
            for (int64_t i = 0; i < tile_rows; i++) {
                sums[i][0] += a_rows[i][p] * panel[p][0];
                sums[i][1] += a_rows[i][p] * panel[p][1];
            }
        float tile[tile_rows][tile_cols];
        std::memcpy(tile, sums, sizeof tile);
        for (int64_t i = 0; i < std::min(tile_rows, m - row); i++)
            for (int64_t j = 0; j < cols; j++)
                c[(row + i) * c_stride + j] += tile[i][j];
    }
}

} // namespace

void dense_product(int64_t m, int64_t n, int64_t k, const float *a, const float *b, float *c)
{
    std::fill_n(c, m * n, 0.0F);
    alignas(32) Lanes panel[panel_depth][2];
    for (int64_t first = 0; first < k; first += panel_depth)
        for (int64_t col = 0; col < n; col += tile_cols) {
            const int64_t depth = std::min(panel_depth, k - first), cols = std::min(tile_cols, n - col);
            for (int64_t p = 0; p < depth; p++) {
                panel[p][0] = panel[p][1] = Lanes{};
                std::memcpy(panel[p], b + (first + p) * n + col, cols * sizeof(float));
            }
            add_panel(m, cols, depth, a + first, k, panel, c + col, n);
        }
}

} // namespace fake_library
