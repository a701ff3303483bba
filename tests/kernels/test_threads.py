import pytest
import torch

from d2gcn_kernels import Features, cosine_kernel, logdet, sample_k_dpp, sample_pools


@pytest.fixture
def restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.mark.usefixtures("restore_threads")
def test_no_result_depends_on_the_thread_count():
    features = Features(torch.randn(500, 4))
    pools = torch.rand(3001, 500).argsort(1)[:, :20]
    k = torch.randint(9, (3001,))

    def results(threads):
        torch.set_num_threads(threads)
        l = cosine_kernel(features, pools)
        return l, logdet(l), sample_k_dpp(l, k), sample_pools(features, pools, k)

    alone = results(1)
    for threads in (2, 5):
        assert all(map(torch.equal, results(threads), alone))
