"""Logits against deepctr-torch's, with our weights copied into its models."""

import pytest
import torch

from tests.models.cases import (
    assert_every_parameter_matters,
    build,
    categorical,
    import_deepctr,
    random_batch,
    randomise,
)

FIELDS = categorical(6)
DIM = 4
HIDDEN = (8, 6)


@pytest.fixture(scope="module")
def deepctr():
    return import_deepctr()


def tables(prefix, table):
    parts = table.split([field.size for field in FIELDS])
    return {f"{prefix}.{f.name}.weight": part for f, part in zip(FIELDS, parts, strict=True)}


def hidden_layers(prefix, body):
    weights = {}
    for index, layer in enumerate(x for x in body if isinstance(x, torch.nn.Linear)):
        weights[f"{prefix}.linears.{index}.weight"] = layer.weight
        weights[f"{prefix}.linears.{index}.bias"] = layer.bias
    return weights


def shared(model):
    """What most models have. deepctr-torch keeps one output bias where we may have several."""
    state = model.state_dict()
    biases = [state.get(key, 0) for key in ["linear.bias", "output.bias", "mlp.output.bias"]]
    weights = {"out.bias": sum(biases)}
    if hasattr(model, "embedding"):
        weights |= tables("embedding_dict", model.embedding.table)
    if hasattr(model, "linear"):
        weights |= tables("linear_model.embedding_dict", model.linear.weights.table)
    if getattr(model, "mlp", None):
        weights |= hidden_layers("dnn", model.mlp.body)
        weights["dnn_linear.weight"] = model.mlp.output.weight
    return weights


def interacting(prefix, layer):
    matrices = [*layer.attention.qkv.weight.chunk(3), layer.residual.weight]
    names = ["W_Query", "W_key", "W_Value", "W_Res"]
    return {f"{prefix}.{name}": matrix.T for name, matrix in zip(names, matrices, strict=True)}


def afm(model):
    return {
        "fm.attention_W": model.pool.project.weight.T,
        "fm.attention_b": model.pool.project.bias,
        "fm.projection_h": model.pool.context.weight.T,
        "fm.projection_p": model.output.weight.T,
    }


def kernel_pnn(model):
    return {"outterproduct.kernel": model.kernels.weight.permute(2, 0, 1)}


def stacked(model, name):
    return torch.stack([layer.get_parameter(name) for layer in model.cross])


def beside_cross(model, bias):
    top = {"dnn_linear.weight": model.output.weight, "crossnet.bias": stacked(model, bias)}
    return top | hidden_layers("dnn", model.body)


def dcn(model):
    return beside_cross(model, "bias") | {"crossnet.kernels": stacked(model, "project.weight").mT}


def dcnv2(model):
    return beside_cross(model, "project.bias") | {
        "crossnet.kernels": stacked(model, "project.weight")
    }


def dcn_mixture(model):
    gate = model.cross[0].gate
    for layer in model.cross:
        layer.gate = gate  # deepctr-torch has one gate for all layers
    experts = (len(gate.weight), -1)
    return {
        **beside_cross(model, "up.bias"),
        **{f"crossnet.gating.{k}.weight": row for k, row in enumerate(gate.weight)},
        "crossnet.V_list": stacked(model, "down.weight").unflatten(1, experts).mT,
        "crossnet.C_list": stacked(model, "core"),
        "crossnet.U_list": stacked(model, "up.weight").unflatten(2, experts).transpose(1, 2),
    }


def xdeepfm(model):
    layers = {f"cin.conv1ds.{index}.weight": layer.weight for index, layer in enumerate(model.cin)}
    return layers | {"cin_linear.weight": model.output.weight}


def fibinet(model):
    model.gated = (
        model.plain
    )  # deepctr-torch has one set of matrices, and puts the gated part first
    matrices = model.plain.weight.mT
    names = [""] if len(matrices) == 1 else [f"{index}." for index in range(len(matrices))]
    return {
        **{f"Bilinear.bilinear.{n}weight": m for n, m in zip(names, matrices, strict=True)},
        "SE.excitation.0.weight": model.gate[0].weight,
        "SE.excitation.2.weight": model.gate[2].weight,
        "dnn.linears.0.weight": torch.cat(model.mlp.body[0].weight.chunk(2, dim=1)[::-1], dim=1),
    }


def ifm(model):
    body = hidden_layers("factor_estimating_net", model.body)
    return body | {"transform_weight_matrix_P.weight": model.scores.weight}


def difm(model):
    return {
        **interacting("vector_wise_net", model.interacting),
        **hidden_layers("bit_wise_net", model.body),
        "transform_matrix_P_vec.weight": model.vector_wise.weight,
        "transform_matrix_P_bit.weight": model.bit_wise.weight,
    }


def autoint(model):
    outputs = [model.output.weight, *([model.mlp.output.weight] if model.mlp else [])]
    weights = {"dnn_linear.weight": torch.cat(outputs, dim=1)}
    for index, layer in enumerate(model.layers):
        weights |= interacting(f"int_layers.{index}", layer)
    return weights


def case(name, oracle, translate=lambda model: {}, ours=None, **theirs):
    label = "-".join([name, *map(str, (ours or {}).values())])
    return pytest.param(name, ours or {}, oracle, theirs, translate, id=label)


CASES = [
    case("lr", "WDL", dnn_hidden_units=()),
    case("fm", "DeepFM", dnn_hidden_units=()),
    case("dnn", "WDL"),
    case("wide_deep", "WDL"),
    case("deepfm", "DeepFM"),
    case("afm", "AFM", afm),
    case("nfm", "NFM"),
    case("pnn", "PNN"),
    case("pnn", "PNN", kernel_pnn, {"product": "kernel"}, use_inner=False, use_outter=True),
    case("dcn", "DCN", dcn, cross_num=3),
    case("dcnv2", "DCN", dcnv2, cross_parameterization="matrix"),
    case("dcnv2", "DCNMix", dcn_mixture, {"rank": 3}, low_rank=3),
    case(
        "xdeepfm",
        "xDeepFM",
        xdeepfm,
        {"maps": (5, 3)},
        cin_layer_size=(5, 3),
        cin_split_half=False,
        cin_activation="linear",
    ),
    *(
        case("fibinet", "FiBiNET", fibinet, {"bilinear": kind, "gate": "relu"}, bilinear_type=kind)
        for kind in ["all", "each", "interaction"]
    ),
    case("ifm", "IFM", ifm),
    case("difm", "DIFM", difm, {"head_dim": 2}, att_head_num=2),
    case("autoint", "AutoInt", autoint, {"head_dim": 2}, att_layer_num=2, dnn_hidden_units=()),
    case("autoint_plus", "AutoInt", autoint, {"head_dim": 2}, att_layer_num=2),
]


def build_oracle(deepctr, oracle, options, weights):
    columns = [deepctr.inputs.SparseFeat(field.name, field.size, DIM) for field in FIELDS]
    parts = [columns] if oracle == "PNN" else [columns, columns]
    # As a regression it returns the logit, where a sigmoid would hide differences in large ones.
    model = getattr(deepctr.models, oracle)(*parts, task="regression", **options).double().eval()
    state = model.state_dict()
    for tensor in state.values():
        tensor.zero_()  # switches off what our form lacks, such as DCN's linear term
    for key, tensor in weights.items():
        state[key].copy_(tensor.reshape(state[key].shape))
    return model


@pytest.mark.parametrize(("name", "ours", "oracle", "theirs", "translate"), CASES)
@torch.no_grad()
def test_logits_agree_and_stop_agreeing_when_any_parameter_is_off(
    deepctr, name, ours, oracle, theirs, translate
):
    if oracle != "AFM" and "dnn_hidden_units" not in theirs:
        ours, theirs = ours | {"hidden": HIDDEN}, theirs | {"dnn_hidden_units": HIDDEN}
    model = randomise(build(name, FIELDS, embedding={"dim": DIM}, **ours))
    reference = build_oracle(deepctr, oracle, theirs, shared(model) | translate(model))
    batch = random_batch(FIELDS, rows=32)
    expected = reference(batch.fields.categories.double()).squeeze(1)
    assert_every_parameter_matters(model, batch, expected, 1e-5)
