// C = A x B, row-major, for any sizes. A workgroup of 256 makes a 64x64 tile, 4x4 in each thread.
typedef VECTOR(float, 4) float4;
enum { TILE = 64, DEPTH = 16 };

KERNEL matmul(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, int m, int n, int k) {
    LDS float4 a_tile[DEPTH][TILE / 4 + 1], b_tile[DEPTH][TILE / 4];
    int top = __builtin_amdgcn_workgroup_id_y() * TILE, left = GROUP * TILE;
    int y = THREAD / 16, x = THREAD % 16;
    float4 sums[4] = {};
    for (int start = 0; start < k; start += DEPTH) {
        float4 from_a, from_b;
        for (int i = 0; i < 4; i++) {
            int row = top + 4 * y + i, column = left + 4 * x + i;
            from_a[i] = row < m && start + x < k ? a[row * k + start + x] : 0;
            from_b[i] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
        }
        a_tile[x][y] = from_a;
        b_tile[y][x] = from_b;
        BARRIER();
#pragma unroll
        for (int step = 0; step < DEPTH; step++)
            for (int i = 0; i < 4; i++)
                sums[i] += a_tile[step][y][i] * b_tile[step][x];
        BARRIER();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (top + 4 * y + i < m && left + 4 * x + j < n)
                c[(top + 4 * y + i) * n + left + 4 * x + j] = sums[i][j];
}
