"""Decodes tokens from CUDA graphs, one for each batch size, as a server of language models does."""

import torch

torch.manual_seed(0)
torch.set_grad_enabled(False)
layers = [torch.nn.TransformerEncoderLayer(256, 4, 1024, 0.0, batch_first=True) for _ in range(2)]
net = torch.nn.Sequential(torch.nn.Embedding(1000, 256), *layers, torch.nn.Linear(256, 1000))
net, pool, graphs = net.to("cuda", torch.bfloat16), torch.cuda.graph_pool_handle(), {}

for size in (4, 2, 1):
    on_host = torch.arange(size * 8).reshape(size, 8).pin_memory()
    window = on_host.cuda()
    net(window)
    graph = graphs[size] = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool):
        chosen = net(window)[:, -1:].argmax(-1)
    for _ in range(16):
        window.copy_(on_host, non_blocking=True)
        graph.replay()
        on_host.copy_(torch.cat([on_host[:, 1:], chosen.cpu()], 1))
    print("tokens", on_host[0].tolist())
