"""Trains a small GraphSAGE of PyTorch Geometric on an exported graph.

gmtctr graph data=simulated out=graph export=pyg
python examples/train_pyg.py graph
"""

import sys

import torch
from torch import nn
from torch_geometric.nn import GraphSAGE, to_hetero

import gmtctr

torch.manual_seed(0)
data = gmtctr.load_pyg(sys.argv[1])
rows = data["user", "click", "item"]

# A row must not find its own label among the edges. So the earlier half of the training rows give
# the edges, and the later half give the labels.
middle = rows.edge_label_time[rows.train_mask].median()
earlier = {kind: data[kind].edge_index[:, data[kind].time <= middle] for kind in data.edge_types}
later = rows.train_mask & (rows.edge_label_time >= middle)

encoder = to_hetero(GraphSAGE(-1, 16, num_layers=2), data.metadata())
head = nn.Sequential(nn.LazyLinear(32), nn.ReLU(), nn.Linear(32, 1))


def loss(edges, mask):
    h = encoder(data.x_dict, edges)
    user, item = rows.edge_label_index[:, mask]
    pairs = torch.cat([h["user"][user], h["item"][item], rows.edge_label_attr[mask]], dim=1)
    return nn.functional.binary_cross_entropy_with_logits(head(pairs)[:, 0], rows.edge_label[mask])


loss(earlier, later)  # The first call gives the layers their widths.
optimiser = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=0.01)
figures = []
for _ in range(40):
    optimiser.zero_grad()
    loss(earlier, later).backward()
    optimiser.step()
    with torch.no_grad():  # Held-out rows may see all the edges of the export.
        figures.append([loss(data.edge_index_dict, m) for m in (rows.val_mask, rows.test_mask)])

rate, labels = rows.edge_label[rows.train_mask].mean(), rows.edge_label[rows.test_mask]
constant = nn.functional.binary_cross_entropy(rate.expand_as(labels), labels)
print(f"Test log loss at the best validation: {min(figures)[1]:.4f}; of a constant: {constant:.4f}")
