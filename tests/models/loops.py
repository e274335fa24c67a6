"""The models' equations as float64 loops over one row, sharing no arithmetic with the package.

`w` holds a network's weights, `s` its settings, and `e` the list of a row's embeddings.
"""

from itertools import combinations

import numpy as np

from gmtctr.data.fields import NUMERIC_BOUND, PADDING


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
    def __init__(self, fields, values, index, settings):
        self.fields, self.settings = fields, settings
        self.values = [
            *values.categories[index].tolist(),
            *(
                [code for code in codes[index].tolist() if code != PADDING]
                for codes in values.lists
            ),
            *values.numbers[index].tolist(),
        ]

    def embed(self, w):
        e, start, numbers = [], 0, 0
        for field, value in zip(self.fields, self.values, strict=True):
            bucketed = field.kind == "numeric" and self.settings.numeric != "linear"
            table = w["table"][start:][: self.settings.buckets if bucketed else field.size]
            if field.kind == "categorical":
                e.append(table[value])
            elif field.kind == "list":
                e.append(sum((table[code] / len(value) for code in value), 0 * table[0]))
            else:
                e.append(self.encode(w, value, table, numbers))
                numbers += 1
            start += len(table)
        return e

    def encode(self, w, x, table, index):
        x = min(max(x, -NUMERIC_BOUND), NUMERIC_BOUND)
        if self.settings.numeric == "linear":
            return x * table[0]
        if self.settings.numeric == "buckets":
            edges = np.linspace(-NUMERIC_BOUND, NUMERIC_BOUND, len(table) + 1)[1:-1]
            return table[sum(x >= edge for edge in edges)]
        h = leaky_relu(w["autodis.first"][index] * (x + NUMERIC_BOUND) / (2 * NUMERIC_BOUND), 0.01)
        scores = w["autodis.second"][index] @ h + 0.1 * h
        return softmax(scores / self.settings.temperature) @ table

    def lin(self, w, factors=1):
        return w["linear.bias"] + sum(factors * cat(self.embed(w / "linear.weights")))


def relu(x):
    return np.maximum(x, 0)


def leaky_relu(x, slope):
    return np.where(x > 0, x, slope * x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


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


def batch_norm(w, x):
    return (x - w["running_mean"]) / np.sqrt(w["running_var"] + 1e-5) * w["weight"] + w["bias"]


def body(w, x, activation=relu):
    index = 0
    while f"{index}.weight" in w:
        x = linear(w / index, x)
        if f"{index + 1}.running_mean" in w:
            index += 1
            x = batch_norm(w / index, x)
        x = activation(x)
        index += 3  # past the activation and the dropout
    return x


def mlp(w, x, activation=relu):
    return linear(w / "output", body(w / "body", x, activation))[0]


def two_layers(w, x):
    return linear(w / 2, relu(linear(w / 0, x)))


def pairs(e):
    return list(combinations(range(len(e)), 2))


def products(e):
    return [e[i] * e[j] for i, j in pairs(e)]


def inner(e):
    return [e[i] @ e[j] for i, j in pairs(e)]


def bilinear(matrices, sharing, e):
    return [
        (e[i] @ matrices[{"all": 0, "each": i, "interaction": pair}[sharing]]) * e[j]
        for pair, (i, j) in enumerate(pairs(e))
    ]


def vector_cross(w, x0, layers):
    x = x0
    for layer in range(layers):
        x = np.outer(x0, x) @ w[f"{layer}.project.weight"][0] + w[f"{layer}.bias"] + x
    return x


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
    return row.lin(w) + sum(inner(e)) + mlp(w / "mlp", cat(e))


def interhat_explained(w, s, e):
    first, t = e, w / "transformer"
    if s.transformer:
        heads, _ = self_attention(t / "attention", e, s.heads, scale=True)
        mixed = [t["merge.weight"] @ x for x in heads]
        if s.literal:
            first = [relu(two_layers(t / "feed_forward", x)) for x in mixed]
        elif not s.layer_norm:
            ys = [a + b for a, b in zip(e, mixed, strict=True)]
            first = [y + two_layers(t / "feed_forward", y) for y in ys]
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


def lr(w, s, e, row):
    return row.lin(w)


def fm(w, s, e, row):
    return row.lin(w) + sum(inner(e))


def ffm(w, s, e, row):
    towards = [
        dict(zip([j for j in range(len(e)) if j != i], np.split(x, len(e) - 1), strict=True))
        for i, x in enumerate(e)
    ]
    return row.lin(w) + sum(towards[i][j] @ towards[j][i] for i, j in pairs(e))


def fwfm(w, s, e, row):
    if s.linear == "lw":
        first = sum(row.embed(w / "per_value"))[0]
    else:
        vectors = w["per_field"] if s.linear == "filv" else row.embed(w / "per_value")
        first = sum(x @ vector for x, vector in zip(e, vectors, strict=True))
    return w["bias"] + first + w["strengths"] @ inner(e)


def afm_explained(w, s, e):
    pooled, alpha = pool(w / "pool", products(e))
    return w["output.weight"][0] @ pooled, {"pairs": alpha}


def afm(w, s, e, row):
    return row.lin(w) + afm_explained(w, s, e)[0]


def nfm(w, s, e, row):
    bi = sum(products(e))
    return row.lin(w) + mlp(w / "mlp", batch_norm(w / "norm", bi) if s.batch_norm else bi)


def hoafm(w, s, e, row):
    h, sums = e, []
    for layer in range(s.layers):
        weight = w[f"mixings.{layer}.weight"]
        unit = weight / np.linalg.norm(weight, axis=3, keepdims=True)
        t = [x * mix_others(unit, 0, i, h) for i, x in enumerate(e)]
        h = [leaky_relu(x, 0.2) for x in t]
        sums.append(sum(t))
    pooled = batch_norm(w / "norm", cat(sums)) if s.batch_norm else cat(sums)
    return row.lin(w) + w["output.weight"][0] @ pooled


def dnn(w, s, e, row):
    return mlp(w / "mlp", cat(e))


def fnn(w, s, e, row):
    inputs = [cat(parts) for parts in zip(row.embed(w / "first_order"), e, strict=True)]
    return mlp(w / "mlp", cat(inputs), np.tanh)


def pnn(w, s, e, row):
    if s.product == "kernel":
        terms = [e[i] @ w["kernels.weight"][pair] @ e[j] for pair, (i, j) in enumerate(pairs(e))]
    else:
        terms = inner(e) if s.product == "inner" else sum(np.outer(a, b) for a in e for b in e)
    return mlp(w / "mlp", cat([e, terms]))


def wide_deep(w, s, e, row):
    return row.lin(w) + mlp(w / "mlp", cat(e))


def dcn(w, s, e, row):
    crossed = vector_cross(w / "cross", cat(e), s.cross_layers)
    return linear(w / "output", cat([crossed, body(w / "body", cat(e))]))[0]


def mixture(w, s, x):
    total = 0
    for k, gate in enumerate(softmax(w["gate.weight"] @ x)):
        own = slice(k * s.rank, (k + 1) * s.rank)
        low = np.tanh(w["core"][k] @ np.tanh(w["down.weight"][own] @ x))
        total += gate * (w["up.weight"][:, own] @ low + w["up.bias"])
    return total


def dcnv2(w, s, e, row):
    x = x0 = cat(e)
    for index in range(s.cross_layers):
        layer = w / "cross" / index
        x = x0 * (mixture(layer, s, x) if s.rank else linear(layer / "project", x)) + x
    top = body(w / "body", x) if s.structure == "stacked" else cat([x, body(w / "body", x0)])
    return linear(w / "output", top)[0]


def deep_crossing(w, s, e, row):
    x = cat(e)
    for unit in range(len(s.hidden)):
        x = relu(x + linear(w / "units" / unit / 1, body(w / "units" / unit / 0, x)))
    return linear(w / "output", x)[0]


def xdeepfm(w, s, e, row):
    maps, sums = e, []
    for layer in range(len(s.maps)):
        maps = [
            sum(weight[a, j] * maps[a] * e[j] for a, j in np.ndindex(weight.shape))
            for weight in w[f"cin.{layer}.weight"].reshape(-1, len(maps), len(e))
        ]
        sums += [x.sum() for x in maps]
    return row.lin(w) + w["output.weight"][0] @ sums + mlp(w / "mlp", cat(e))


def fibinet(w, s, e, row):
    scores = two_layers(w / "gate", [x.mean() for x in e])
    gates = relu(scores) if s.gate == "relu" else sigmoid(scores)
    plain = bilinear(w["plain.weight"], s.bilinear, e)
    gated = bilinear(w["gated.weight"], s.bilinear, [a * x for a, x in zip(gates, e, strict=True)])
    return row.lin(w) + mlp(w / "mlp", cat(plain + gated))


def convolve(maps, kernels, bias):
    """One output channel, as [field][coordinate]. Fields beyond the edges count as zero."""
    height, reach = len(maps[0]), (kernels.shape[1] - 1) // 2
    return [
        bias
        + sum(
            kernels[channel, tap, 0] * maps[channel][i + tap - reach]
            for channel, tap in np.ndindex(kernels.shape[:2])
            if 0 <= i + tap - reach < height
        )
        for i in range(height)
    ]


def fgcnn(w, s, e, row):
    maps, fields = [row.embed(w / "image")], list(e)
    for index in range(len(s.channels)):
        stage = w / "stages" / index
        filters = zip(stage["convolve.weight"], stage["convolve.bias"], strict=True)
        maps = [np.tanh(convolve(maps, kernels, bias)) for kernels, bias in filters]
        height = len(maps[0]) // s.pool
        maps = [[x[i * s.pool :][: s.pool].max(0) for i in range(height)] for x in maps]
        fields += np.split(np.tanh(linear(stage / "recombine", cat(maps))), height * s.new_maps)
    return mlp(w / "mlp", cat([fields, inner(fields)]))


def rescaled_fm(w, e, row, factors):
    return row.lin(w, factors) + sum(inner([a * x for a, x in zip(factors, e, strict=True)]))


def ifm(w, s, e, row):
    return rescaled_fm(w, e, row, len(e) * softmax(w["scores.weight"] @ body(w / "body", cat(e))))


def difm(w, s, e, row):
    mixed, _ = self_attention(w / "interacting.attention", e, s.heads, scale=True)
    kept = [w["interacting.residual.weight"] @ x for x in e]
    vector_wise = w["vector_wise.weight"] @ relu(cat(mixed) + cat(kept))
    return rescaled_fm(w, e, row, vector_wise + w["bit_wise.weight"] @ body(w / "body", cat(e)))


def dcfm(w, s, e, row):
    crossed = vector_cross(w / "cross", cat(e), s.cross_layers)
    return mlp(w / "mlp", cat([body(w / "body", cat(e)), crossed, row.lin(w), sum(inner(e))]))


def apnn(w, s, e, row):
    _, alpha = pool(w / "over_fields", e)
    first = [a * x for a, x in zip(alpha, e, strict=True)]
    return mlp(w / "mlp", cat([first, pool(w / "over_pairs", products(e))[0], inner(e)]))


def adnfm(w, s, e, row):
    x, states = cat(e), []
    for layer in range(len(s.hidden)):
        x = body(w / "layers" / layer, x)
        states.append(x)
    return row.lin(w) + sum(inner(e)) + w["output.weight"][0] @ pool(w / "pool", states)[0]


def finalmlp(w, s, e, row):
    by_name = {field.name: x for field, x in zip(row.fields, e, strict=True)}
    streams = []
    for stream, names in [(w / "first", s.first_gate), (w / "second", s.second_gate)]:
        context = cat(by_name[name] for name in names) if names else stream["context"][0]
        gate = 2 * sigmoid(linear(stream / "gate.1", body(stream / "gate.0", context)))
        streams.append(body(stream / "body", gate * cat(e)))
    first, second = (np.split(stream, s.heads) for stream in streams)
    fused = sum(first[j] @ w["bilinear"][j] @ second[j] for j in range(s.heads))
    return linear(w / "output", cat(streams))[0] + fused


def masknet(w, s, e, row):
    def block(index, v):
        own = w / "blocks" / index
        masked = two_layers(own / "mask", cat(e)) * v
        return relu(layer_norm(own / "norm", own["project.weight"] @ masked))

    v = cat(layer_norm({"weight": w["gain"][i], "bias": w["shift"][i]}, x) for i, x in enumerate(e))
    if s.structure == "parallel":
        return mlp(w / "mlp", cat(block(index, v) for index in range(s.blocks)))
    for index in range(s.blocks):
        v = block(index, v)
    return linear(w / "mlp.output", v)[0]
