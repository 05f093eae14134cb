"""Trains a small network with attention, fed from pinned memory on a second stream."""

import torch

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
stem = torch.nn.Sequential(torch.nn.Conv2d(3, 128, 4, 4), torch.nn.BatchNorm2d(128)).cuda()
body = torch.nn.TransformerEncoderLayer(128, 4, 512, 0.1, batch_first=True).cuda()
optimizer = torch.optim.AdamW([*stem.parameters(), *body.parameters()], 1e-3, fused=True)
images, loader = torch.randn(32, 3, 32, 32).pin_memory(), torch.cuda.Stream()

for step in range(10):
    with torch.cuda.stream(loader):
        batch = images.cuda(non_blocking=True)
    torch.cuda.current_stream().wait_stream(loader)
    batch.record_stream(torch.cuda.current_stream())
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = (body(stem(batch).flatten(2).mT) - 1).square().mean()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.3f}")
