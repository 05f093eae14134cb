"""Trains through torch.compile, which makes Triton kernels and replays them from CUDA graphs."""

import torch

torch.manual_seed(0)
layers = torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.LayerNorm(512)
net = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(net.parameters(), 0.5)
inputs = torch.randn(64, 256, device="cuda")
loss_of = torch.compile(lambda batch: (net(batch) - 1).square().mean(), mode="reduce-overhead")

for step in range(10):
    optimizer.zero_grad()
    loss = loss_of(inputs)
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.3f}")
