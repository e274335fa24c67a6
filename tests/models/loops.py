"""The models' equations as float64 loops over one row, sharing no arithmetic with the package.

`w` holds a network's weights, `s` its settings, and `e` the list of a row's embeddings.
"""

from itertools import combinations

import numpy as np

from gmtctr.data.fields import PADDING


class Weights:
    """A module's state by name: `w["mlp.output.bias"]`, or `(w / "mlp")["output.bias"]`."""

    def __init__(self, state, prefix=""):
        self.state, self.prefix = state, prefix

    def __truediv__(self, name):
        return Weights(self.state, f"{self.prefix}{name}.")

    def __contains__(self, name):
        return self.prefix + name in self.state

    def __getitem__(self, name):
        return self.state[self.prefix + name].numpy()


class Row:
    def __init__(self, fields, values, index):
        self.fields = fields
        self.values = [
            *values.categories[index].tolist(),
            *(
                [code for code in codes[index].tolist() if code != PADDING]
                for codes in values.lists
            ),
            *values.numbers[index].tolist(),
        ]

    def embed(self, w):
        e, start = [], 0
        for field, value in zip(self.fields, self.values, strict=True):
            table = w["table"][start : start + field.size]
            if field.kind == "categorical":
                e.append(table[value])
            elif field.kind == "list":
                e.append(sum((table[code] / len(value) for code in value), 0 * table[0]))
            else:
                e.append(value * table[0])
            start += field.size
        return e

    def lin(self, w):
        return w["linear.bias"] + sum(self.embed(w / "linear.weights"))[0]


def relu(x):
    return np.maximum(x, 0)


def softmax(scores):
    exponentials = np.exp(np.array(scores) - max(scores))
    return exponentials / exponentials.sum()


def cat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


def linear(w, x):
    y = w["weight"] @ x
    return y + w["bias"] if "bias" in w else y


def layer_norm(w, x):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * w["weight"] + w["bias"]


def body(w, x):
    layer = 0
    while f"{layer}.weight" in w:
        x = relu(linear(w / layer, x))
        layer += 3
    return x


def mlp(w, x):
    return linear(w / "output", body(w / "body", x))[0]


def two_layers(w, x):
    return linear(w / 2, relu(linear(w / 0, x)))


def fm(e):
    return sum(a @ b for a, b in combinations(e, 2))


def pool(w, xs):
    alpha = softmax([w["context.weight"][0] @ relu(linear(w / "project", x)) for x in xs])
    return sum(a * x for a, x in zip(alpha, xs, strict=True)), alpha


def self_attention(w, xs, heads, scale):
    """The output for each field, and the weights as [head][field][field attended to]."""
    queries, keys, values = (np.split(part, heads) for part in np.split(w["qkv.weight"], 3))
    divisor = np.sqrt(len(keys[0])) if scale else 1
    alpha = [
        [softmax([(q @ x) @ (k @ other) / divisor for other in xs]) for x in xs]
        for q, k in zip(queries, keys, strict=True)
    ]
    mixed = [
        cat(sum(alpha[h][i][j] * values[h] @ x for j, x in enumerate(xs)) for h in range(heads))
        for i in range(len(xs))
    ]
    return mixed, alpha


def mix_others(weight, head, i, xs):
    """Σ_{j≠i} w_ij ⊙ x_j"""
    return sum(weight[:, head, i, slot] * x for slot, x in enumerate(xs[:i] + xs[i + 1 :]))


def deepfm(w, s, e, row):
    return row.lin(w) + fm(e) + mlp(w / "mlp", cat(e))


def interhat_explained(w, s, e):
    first, t = e, w / "transformer"
    if s.transformer:
        heads, _ = self_attention(t / "attention", e, s.heads, scale=True)
        mixed = [t["merge.weight"] @ x for x in heads]
        if s.literal:
            first = [relu(two_layers(t / "feed_forward", x)) for x in mixed]
        else:
            ys = [layer_norm(t / "attention_norm", a + b) for a, b in zip(e, mixed, strict=True)]
            first = [
                layer_norm(t / "output_norm", y + two_layers(t / "feed_forward", y)) for y in ys
            ]
    xs, summaries, alphas = first, [], []
    for order in range(s.orders):
        u, alpha = pool(w / "over_fields" / order, xs)
        xs = [u * x1 + x for x1, x in zip(first, xs, strict=True)]
        summaries.append(u)
        alphas.append(alpha)
    u, alpha = pool(w / "over_orders", summaries)
    return mlp(w / "mlp", u), {"fields": alphas, "orders": alpha}


def interhat(w, s, e, row):
    return interhat_explained(w, s, e)[0]


def autoint_explained(w, s, e):
    xs, attention = e, {}
    for index in range(s.layers):
        layer = w / "layers" / index
        ys, alpha = self_attention(layer / "attention", xs, s.heads, s.scale)
        if s.residual:
            ys = [y + layer["residual.weight"] @ x for x, y in zip(xs, ys, strict=True)]
        xs = [layer_norm(layer / "norm", relu(y)) if s.layer_norm else relu(y) for y in ys]
        attention[f"layer_{index + 1}"] = alpha
    deep = mlp(w / "mlp", cat(e)) if s.hidden else 0
    return linear(w / "output", cat(xs))[0] + deep, attention


def autoint(w, s, e, row):
    return autoint_explained(w, s, e)[0]


def ehafm(w, s, e, row):
    a = b = [w["project.weight"] @ x for x in e] if s.projection else e
    pooled = []
    for layer in range(s.layers):
        weight = w[f"mixings.{layer}.weight"]
        h = [
            [relu(b[i] * mix_others(weight, k, i, a)) for k in range(s.heads)]
            for i in range(len(e))
        ]
        pooled += [np.sum(heads) for heads in h]
        if layer + 1 < s.layers:
            merge = w[f"merges.{layer}"]  # its columns run over coordinates, then heads
            b = [sum(merge[:, k :: s.heads] @ x for k, x in enumerate(heads)) for heads in h]
    return linear(w / "linear", cat(e))[0] + w["output.weight"][0] @ pooled
