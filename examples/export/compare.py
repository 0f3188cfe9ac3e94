"""Compares the custom ops with PyTorch's own results, on the GPU."""

import unittest

import torch
from torch.nn.functional import embedding, rms_norm
from torch.testing import assert_close

from exported import CheckFailed
from ops import kernel, normed_embedding, transpose

GPU = torch.device("cuda", 0)
EPSILON = 1e-5


class NormedEmbedding(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.table = torch.randn(5000, 1000, device=GPU, dtype=torch.bfloat16)
        self.weight = torch.randn(1000, device=GPU, dtype=torch.bfloat16)
        self.ids = torch.randint(5000, [777], device=GPU)
        self.kernel = kernel("normed_embedding", GPU)

    def compare(self, op, table, ids, weight):
        result = op(table, ids, weight, EPSILON)
        self.kernel.check()
        assert_close(result, rms_norm(embedding(ids, table), table.shape[1:], weight, EPSILON))

    def test_with_and_without_a_weight(self):
        self.compare(normed_embedding, self.table, self.ids, self.weight)
        self.compare(normed_embedding, self.table, self.ids, None)

    def test_strided_and_empty(self):
        self.compare(normed_embedding, self.table[:, 1::3], self.ids, None)
        self.compare(normed_embedding, self.table, self.ids[:0], None)

    def test_in_torch_compile(self):
        compiled = torch.compile(lambda *all: normed_embedding(*all), backend="aot_eager", fullgraph=True)
        self.compare(compiled, self.table, self.ids, self.weight)

    def test_in_a_cuda_graph(self):
        def replayed(table, ids, *rest):
            graph, captured_ids = torch.cuda.CUDAGraph(), torch.zeros_like(ids)
            with torch.cuda.graph(graph):
                result = normed_embedding(table, captured_ids, *rest)
            captured_ids.copy_(ids)
            graph.replay()
            torch.cuda.synchronize()
            return result

        self.compare(replayed, self.table, self.ids, self.weight)

    def test_a_bad_id_names_its_line_and_the_device_goes_on(self):
        for bad in 5000, 6000:
            ids = self.ids.clone()
            ids[300] = bad
            normed_embedding(self.table, ids, None, EPSILON)
            with self.assertRaisesRegex(CheckFailed, rf"src/main.rs:\d+.* {bad}\b.*block \[300, 0, 0\]"):
                self.kernel.check()
        self.compare(normed_embedding, self.table, self.ids, None)

    def test_a_wrong_type_is_refused(self):
        with self.assertRaisesRegex(ValueError, "`table`: it must hold torch.bfloat16"):
            normed_embedding(self.table.float(), self.ids, None, EPSILON)


@unittest.skipIf(torch.cuda.get_device_capability(GPU) < (9, 0), "TMA needs sm_90")
class Transpose(unittest.TestCase):
    def test_whole_and_clipped_tiles(self):
        matrix = torch.randn(1000, 1500, device=GPU)
        for x in matrix, matrix[:256, :128], matrix[4:8, 4:7]:
            result = transpose(x)
            kernel("transpose", GPU).check()
            self.assertTrue(torch.equal(result, x.T))

    def test_rows_that_tma_cannot_move_are_refused(self):
        with self.assertRaisesRegex(ValueError, "`input`: its rows must start on 16 bytes"):
            transpose(torch.zeros(8, 7, device=GPU))


if __name__ == "__main__":
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name(GPU)}", flush=True)
    unittest.main()
