"""Our definitions of ONNX's own operators against ONNX Runtime, on seeded random attributes and inputs."""

import random
from contextlib import suppress

import numpy as np
import pytest
from onnx import numpy_helper

from modeltests.accuracy.reference.definitions import NoOpinion
from tests.support.nodes import ML, Node, same

f, i = np.float32, np.int64
REDUCTIONS = "Sum Mean Prod L1 L2 SumSquare LogSum LogSumExp Max Min"
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


class Dice(random.Random):
    def one(self, *options):
        return self.choice(options)

    def flag(self):
        return self.randint(0, 1)

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def floats(self, *shape):
        return np.random.RandomState(self.getrandbits(32)).standard_normal(shape).astype(f)

    def listed(self, count):
        return self.floats(count).tolist()

    def indices(self, size, *shape):
        return i(self.ints(int(np.prod(shape)), -size, size - 1)).reshape(shape)

    def maybe(self, value):
        return self.one(value, None)


def windows(d, rank):
    """The attributes of a kernel. ONNX Runtime does not pad a dilated one automatically."""
    kernel = d.ints(rank, 1, 3)
    where = {"kernel_shape": kernel, "strides": d.ints(rank, 1, 3)}
    if d.random() < 0.3:
        where["strides"] = [d.randint(1, k) for k in kernel]  # or SAME could ask for negative padding
        return where | {"auto_pad": d.one("SAME_UPPER", "SAME_LOWER", "VALID")}
    return where | {"dilations": d.ints(rank, 1, 2), "pads": [d.randrange(k) for k in kernel * 2]}


def conv(d):
    rank, group = d.randint(1, 3), d.randint(1, 3)
    where, (ins, outs) = windows(d, rank), d.ints(2, 1, 2)
    x, w = d.floats(2, group * ins, *d.ints(rank, 5, 8)), d.floats(group * outs, ins, *where["kernel_shape"])
    return Node("Conv", 11, x, w, d.maybe(d.floats(len(w))), group=group, **where)


def conv_transpose(d):
    rank, group = d.randint(1, 3), d.randint(1, 3)
    where, (ins, outs), sizes = windows(d, rank), d.ints(2, 1, 2), d.ints(rank, 3, 5)
    x, w = d.floats(2, group * ins, *sizes), d.floats(group * ins, outs, *where["kernel_shape"])
    if "pads" in where and d.flag():
        where |= {"pads": None, "output_shape": [(n - 1) * s + 1 for n, s in zip(sizes, where["strides"], strict=True)]}
    elif "pads" in where:
        where["output_padding"] = [d.randrange(stride) for stride in where["strides"]]
    return Node("ConvTranspose", 11, x, w, d.maybe(d.floats(group * outs)), group=group, **where)


def pool(d):
    rank = d.randint(1, 3)
    x, where = d.floats(2, 2, *d.ints(rank, 5, 8)), windows(d, rank) | {"ceil_mode": d.flag()}
    return d.one(
        Node("MaxPool", 12, x, **where),
        Node("MaxPool", 12, np.int8(x * 2), outputs=2, storage_order=d.flag(), **where),
        Node("AveragePool", 19, x, count_include_pad=d.flag(), **where),
        Node("LpPool", 18, x, p=d.randint(1, 3), **where),
        Node(d.one("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"), 13, x),
    )


def products(d):
    (m, k, n), a, b = d.ints(3, 1, 4), d.flag(), d.flag()
    left, right = d.floats(*(k, m) if a else (m, k)), d.floats(*(n, k) if b else (k, n))
    return d.one(
        Node("Gemm", 13, left, right, d.maybe(d.floats(n)), transA=a, transB=b, alpha=0.5, beta=d.one(0.0, 2.0)),
        Node("MatMul", 13, d.floats(*d.one((), (m,), (2, 1, m)), k), d.floats(*d.one((k,), (k, n), (3, k, n)))),
        Node("MatMul", 13, d.indices(9, m, k), d.indices(9, k, n)),
        Node("Einsum", 12, d.floats(2, m, k), d.floats(2, k, n), equation=d.one("bik, bkj -> bji", "...ik,...kj")),
    )


def reductions(d):
    operator, axes = "Reduce" + d.choice(REDUCTIONS.split()), d.sample([0, 1, -1], d.randint(0, 3))
    x = np.abs(d.floats(2, 3, 4)) if "Log" in operator else d.one(d.floats(2, 3, 4), np.int32(d.indices(3, 2, 3, 4)))
    return d.one(
        Node(operator, 11, x, axes=axes or None, keepdims=d.flag()),
        Node(operator, 18, x, i(axes), keepdims=d.flag(), noop_with_empty_axes=d.flag()),
        Node("CumSum", 14, x, i(d.randint(-3, 2)), exclusive=d.flag(), reverse=d.flag()),
        Node("TopK", 11, x, i([2]), outputs=2, axis=d.randint(-3, 2), largest=d.flag()),
    )


def elements(d):
    x, whole = d.floats(2, 3, 4) * 3, d.indices(9, 4)
    return d.one(
        Node(d.one("Softmax", "LogSoftmax", "Hardmax"), d.one(11, 13), x, axis=d.maybe(d.randint(-3, 2))),
        Node(d.one("Erf", "Sigmoid", "Softplus"), 13, x),
        Node("Gelu", 20, x, approximate=d.one("none", "tanh")),
        Node("Div", 14, *d.one((x, d.floats(4)), (whole, i(d.one(-4, 3))))),
        Node("Pow", 15, d.one(x, whole), d.one(f(2), f(3), i([2]), f([0, 1, 2, 3]))),
        Node("Clip", 13, f([-np.inf, -1, 0, 1, np.inf]), d.maybe(d.floats()), d.maybe(d.floats())),
        Node("Clip", 6, x, min=d.maybe(-1.0), max=d.maybe(2.0)),
    )


def normalisations(d):
    x, axis, c = d.floats(2, 4, 3, 5), d.randint(-3, 3), [np.abs(d.floats(4)) for _ in range(4)]
    scale = d.floats(*x.shape[axis:])
    return d.one(
        Node("BatchNormalization", d.one(7, 9, 15), x, *c, epsilon=0.1),
        Node("BatchNormalization", 7, x, *np.abs(d.floats(4, 4, 3, 5)), spatial=0),
        Node("BatchNormalization", 15, x, *c, outputs=3, training_mode=1, momentum=0.7),
        Node("InstanceNormalization", 13, x, *c[:2]),
        Node("GroupNormalization", 21, x, *c[:2], num_groups=2),
        Node("LayerNormalization", 17, x, scale, d.maybe(-scale), outputs=3, axis=axis),
        Node("RMSNormalization", 23, x, scale, axis=axis),
        Node("MeanVarianceNormalization", 13, x, axes=d.maybe([1, 3])),
        Node("LpNormalization", 13, x * d.flag(), axis=axis, p=d.one(1, 2)),
        Node("LRN", 13, x, size=d.one(1, 3, 5), alpha=0.5, beta=0.6, bias=2.0),
    )


def resize(d):
    x, mode = d.floats(1, 2, *d.ints(2, 4, 30)), d.one("nearest", "nearest", "linear", "cubic")
    scales = f([1, 1, *(d.one(0.5, 0.6, 0.7, 1, 1.1, 1.5, 2, 3) for _ in range(2))])
    places = d.one("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
    how = {"mode": mode, "coordinate_transformation_mode": places, "exclude_outside": d.flag() * (mode == "cubic")}
    how |= {"nearest_mode": d.one("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}
    sizes, policy = i([1, 2, *d.ints(2, 2, 40)]), d.one("not_larger", "not_smaller")
    crop = how | {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    return d.one(
        Node("Resize", 19, x, None, scales, **how),
        Node("Resize", 19, x, None, None, sizes, **how),
        Node("Resize", 19, x, None, None, sizes[2:], axes=[2, 3], keep_aspect_ratio_policy=policy, **how),
        Node("Resize", 19, x, None, None, sizes, mode=d.one("linear", "cubic"), antialias=1, exclude_outside=d.flag()),
        Node("Resize", 19, x, f([0, 0, d.random(), 0.1, 1, 1, 0.9, 1 + d.random()]), None, sizes, **crop),
        Node("Resize", 10, x, scales, mode=d.one("nearest", "linear")),
        Node("Upsample", 9, x, np.maximum(scales, 1), mode=d.one("nearest", "linear")),
        Node("Upsample", 7, x, scales=np.maximum(scales, 1).tolist(), mode=d.one("nearest", "linear")),
    )


def sampling(d):
    x, corners = d.floats(2, 2, 5, 6), np.abs(d.floats(4, 2)) * 3
    regions = np.hstack([corners, corners + np.abs(d.floats(4, 2)) * 4]), i(d.ints(4, 0, 1))
    cells = {"output_height": 2, "output_width": 3, "sampling_ratio": d.randint(0, 2), "spatial_scale": d.one(0.5, 1.0)}
    grid = {"align_corners": d.flag(), "padding_mode": d.one("zeros", "border", "reflection")}
    limits = i([d.randint(0, 9)]), f([d.random() / 2]), d.maybe(f([0]))
    return d.one(
        Node("RoiAlign", d.one(10, 16), x, *regions, **cells),
        Node("GridSample", 20, x, d.floats(2, 3, 4, 2), mode=d.one("nearest", "linear", "cubic"), **grid),
        Node("GridSample", 20, d.floats(2, 2, 3, 4, 5), d.floats(2, 2, 2, 2, 3), **grid),
        Node("NonMaxSuppression", 11, d.floats(2, 20, 4), d.floats(2, 2, 20), *limits),
        Node("NonMaxSuppression", 11, np.abs(d.floats(2, 20, 4)), d.floats(2, 2, 20), *limits, center_point_box=1),
    )


def indexing(d):
    x, axis, reduction = d.floats(3, 3, 3), d.randint(-3, 2), d.one("none", "add", "mul", "max", "min")
    bounds = d.indices(6, 2), d.indices(6, 2), d.maybe(i([2, -2])), i([d.one(-2, -1, 1, 2), 1])
    return d.one(
        Node("Gather", 13, x, d.indices(3, *d.one((), (2, 2))), axis=axis),
        Node("GatherElements", 13, x, d.indices(3, 2, 3, 2), axis=axis),
        Node("GatherND", 13, x, d.indices(3, 3, 2, d.one(1, 2)), batch_dims=d.flag()),
        Node("ScatterElements", 18, x, d.indices(3, 2, 1, 2), d.floats(2, 1, 2), axis=axis, reduction=reduction),
        Node("ScatterND", 18, x, d.indices(3, 4, 2), d.floats(4, 3), reduction=reduction),
        Node("OneHot", 11, d.indices(6, 2, 3), i(4), f([2, 5]), axis=axis),
        Node("Slice", 13, x, *bounds),
        Node("Slice", 9, x, starts=d.ints(2, -5, 5), ends=d.ints(2, -5, 5)),
        Node("Unsqueeze", 11, x, axes=d.sample([0, 2, -1], 2)),
        Node("Squeeze", 13, d.floats(1, 2, 1, 1), *d.one([], [i(d.sample([0, 2, -1], 2))])),
        Node("Shape", 15, x, start=d.randint(-5, 5), end=d.maybe(d.randint(-5, 5))),
        Node("Range", 11, *d.one(f, i)([*d.ints(2, -9, 9), d.one(-2, 1.3, 3)])),
        Node("SequenceInsert", 11, [x, -x], 2 * x, d.maybe(i(d.randint(-2, 2)))),
    )


def recurrent(d):
    operator, direction = d.one("RNN", "GRU", "LSTM"), d.one("forward", "reverse", "bidirectional")
    ways, (gates, count) = 1 + (direction == "bidirectional"), {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[operator]
    inputs = [d.floats(4, 2, 3), d.floats(ways, gates * 2, 3), d.floats(ways, gates * 2, 2) / 2]
    inputs += map(d.maybe, [d.floats(ways, gates * 4), np.int32(d.ints(2, 1, 4)), d.floats(ways, 2, 2)])
    how = {"direction": direction, "hidden_size": 2, "clip": d.maybe(0.7), "outputs": 2}
    if operator == "LSTM":
        inputs += map(d.maybe, [d.floats(ways, 2, 2), d.floats(ways, 6)])
        how |= {"input_forget": d.flag(), "outputs": 3}
    if operator == "GRU":
        how["linear_before_reset"] = d.flag()
    if d.flag():
        how["activations"] = ["HardSigmoid", d.one("Relu", "Softsign"), "Tanh"][:count] * ways
        how |= {"activation_alpha": [0.3, 0.2][:ways], "activation_beta": [0.4, 0.5][:ways]}
    return Node(operator, 14, *inputs, **how)


def losses(d):
    inputs = d.floats(3, 4, 2), np.abs(d.indices(3, 3, 2)), d.maybe(np.abs(d.floats(4)))
    how = {"reduction": d.one("none", "sum", "mean"), "ignore_index": d.maybe(1)}
    return d.one(
        Node("NegativeLogLikelihoodLoss", 13, *inputs, **how),
        Node("SoftmaxCrossEntropyLoss", 13, *inputs, outputs=2, **how),
    )


def trees(d):
    """Three trees of three splits each, on whole numbers, so that values often equal a threshold."""
    x = f([d.one(-1, 0, 1, 2, np.nan) for _ in range(18)]).reshape(6, 3)
    modes, features, thresholds, missing = d.ints(9, 0, 5), d.ints(9, 0, 2), f(d.ints(9, -1, 2)), d.ints(9, 0, 1)
    weights, transform, aggregate = d.floats(12), d.randint(0, 2), d.randint(0, 3)
    if d.random() < 0.3:
        modes[0] = modes[4] = 6
        nodes = {"modes": np.uint8(modes), "splits": thresholds, "featureids": features}
        nodes |= {"truenodeids": [1, 0, 2, 4, 4, 6, 7, 8, 10], "falsenodeids": [2, 1, 3, 5, 5, 7, 8, 9, 11]}
        nodes |= {"trueleafs": [0, 1, 1] * 3, "falseleafs": [0, 1, 1] * 3, "missing_value_tracks_true": missing}
        given = {f"nodes_{name}": value for name, value in nodes.items()}
        given |= {"leaf_weights": weights, "membership_values": f([1, 2, np.nan, 2, np.nan])}
        given = {k: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for k, v in given.items()}
        given |= {
            "leaf_targetids": d.ints(12, 0, 1),
            "aggregate_function": aggregate,
        }
        # No transform: ONNX Runtime takes the numbers of SOFTMAX and LOGISTIC for each other.
        return Node("TreeEnsemble", 5, x, domain=ML, n_targets=2, tree_roots=[0, 3, 6], **given)

    def with_leaves(values, filler):
        return [each for tree in range(3) for each in [*values[3 * tree : 3 * tree + 3], *[filler] * 4]]

    given = {
        "nodes_treeids": [0] * 7 + [1] * 7 + [2] * 7,
        "nodes_nodeids": list(range(7)) * 3,
        "nodes_modes": with_leaves([MODES[mode] for mode in modes], "LEAF"),
        "nodes_featureids": with_leaves(features, 0),
        "nodes_values": with_leaves(thresholds.tolist(), 0.0),
        "nodes_missing_value_tracks_true": with_leaves(missing, 0),
        "nodes_truenodeids": with_leaves([1, 3, 5] * 3, 0),
        "nodes_falsenodeids": with_leaves([2, 4, 6] * 3, 0),
        "post_transform": ["NONE", "SOFTMAX", "LOGISTIC"][transform],
    }
    kind, count, scored = d.one(("target", 2, 2), ("class", 3, 3), ("class", 2, 1))
    votes = {"treeids": sorted([0, 1, 2] * 4 * scored), "nodeids": sorted([3, 4, 5, 6] * scored) * 3}
    votes |= {"ids": list(range(scored)) * 12, "weights": d.listed(12 * scored)}
    if scored == 1 and transform == 0 and d.flag():
        votes["weights"] = (np.abs(weights) / 5).tolist()
    given |= {f"{kind}_{name}": value for name, value in votes.items()} | {"base_values": d.maybe(d.listed(scored))}
    if kind == "target":
        how = ["AVERAGE", "SUM", "MIN", "MAX"][aggregate]
        return Node("TreeEnsembleRegressor", 3, x, domain=ML, n_targets=2, aggregate_function=how, **given)
    labels = d.one({"classlabels_int64s": [4, 7, 9][:count]}, {"classlabels_strings": list("abc")[:count]})
    return Node("TreeEnsembleClassifier", 3, x, domain=ML, outputs=2, **labels, **given)


def linear_models(d):
    x, count = d.floats(5, 3), d.randint(2, 4)
    pairs, linear = count * (count - 1) // 2, {"coefficients": d.listed(3 * count), "intercepts": d.listed(count)}
    linear |= {"domain": ML, "post_transform": d.one("NONE", "LOGISTIC", "SOFTMAX")}
    labels = d.one({"classlabels_ints": [4, 7, 9, 2][:count]}, {"classlabels_strings": list("abcd")[:count]})
    svm = {"kernel_type": d.one("LINEAR", "POLY", "RBF", "SIGMOID"), "kernel_params": [0.3, 0.5, 2.0], "domain": ML}
    svm["support_vectors"] = d.listed(6 * count)
    classes = labels | {"vectors_per_class": [2] * count, "coefficients": d.listed(4 * pairs), "rho": d.listed(pairs)}
    classes |= d.one({}, {"prob_a": d.listed(pairs), "prob_b": d.listed(pairs)})
    one = {"n_supports": 2 * count, "coefficients": d.listed(2 * count), "rho": [0.2], "one_class": d.flag()}
    return d.one(
        Node("LinearRegressor", 1, x, targets=count, **linear),
        Node("LinearClassifier", 1, x, outputs=2, **labels, **linear),
        Node("SVMClassifier", 1, x, outputs=2, **svm, **classes),
        Node("SVMRegressor", 1, x, **svm, **one),
    )


def features(d):
    x, words = d.floats(4, 3) * 2, np.array(d.choices(["The", "the", "a cat", "", "dog"], k=4), object)
    grams = {"pool_int64s": [0, 1, 0, 1, 1, 1, 0, -1, 1], "ngram_counts": [0, 2, 6], "ngram_indexes": [3, 0, 1, 5, 2]}
    grams |= {"min_gram_length": d.one(1, 2), "max_gram_length": d.one(2, 3), "max_skip_count": d.randint(0, 2)}
    case = {"case_change_action": d.one("NONE", "LOWER", "UPPER"), "is_case_sensitive": d.flag(), "locale": "C"}
    return d.one(
        Node("Scaler", 1, d.one(x, i(x)), domain=ML, offset=d.listed(3), scale=d.listed(3)),
        Node("Normalizer", 1, d.one(x, i(x)), domain=ML, norm=d.one("MAX", "L1", "L2")),
        Node("OneHotEncoder", 1, d.one(x, i(x)), domain=ML, cats_int64s=[1, -1, 0]),
        Node("OneHotEncoder", 1, words, domain=ML, cats_strings=["dog", "the"]),
        Node(
            "ZipMap", 1, x, domain=ML, **d.one({"classlabels_int64s": [5, 1, 2]}, {"classlabels_strings": list("cab")})
        ),
        Node("StringNormalizer", 10, d.one(words, words[None]), stopwords=d.maybe(["the", "a", "dog"]), **case),
        Node("TfIdfVectorizer", 9, d.indices(2, *d.one((9,), (2, 9))), mode=d.one("TF", "IDF", "TFIDF"), **grams),
    )


KINDS = [conv, conv_transpose, pool, products, reductions, elements, normalisations, resize, sampling, indexing]
KINDS += [recurrent, losses, trees, linear_models, features]
SEEDS = 50


@pytest.mark.parametrize("kind", KINDS)
def test_the_runtime_gives_our_usual_reading(kind):
    answered = 0
    for seed in range(SEEDS):
        node = kind(Dice(seed))
        with suppress(NoOpinion):
            assert same(node.readings()[0], node.on_runtime()), f"seed {seed}: {node.proto}"
            answered += 1
    assert answered > 0.8 * SEEDS
