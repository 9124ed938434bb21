"""The names of ONNX Runtime's graph optimisers, and the search for those that cause a fault. This loads no runtime."""

from collections.abc import Callable, Sequence

# As `disabled_optimizers` takes them, from releases 1.17 to 1.32. A release ignores the names that it lacks.
# A search prefers the earlier ones, so those that switch off many rules at once come last.
OPTIMISERS = tuple(
    """
    CastChainElimination ClipQuantRewrite ConvAddFusion ConvBNFusion ConvMulFusion DivMulFusion FuseReluClip
    GemmSumFusion GemmTransposeFusion LabelEncoderFusion MatMul_BatchNormalization_Fusion NotWhereFusion Pad_Fusion
    ReluQuantRewrite CastElimination EliminateDropout EliminateIdentity EliminateSlice ExpandElimination NoopElimination
    PreShapeNodeElimination UnsqueezeElimination

    AttentionFusion BiasDropoutFusion BiasGeluFusion BiasSkipLayerNormFusion BiasSoftmaxFusion ConvActivationFusion
    ConvAddActivationFusion DQMatMulNBitsFusion DynamicQuantizeMatMulFusion EmbedLayerNormFusion FastGeluFusion
    GatherSliceToSplitFusion GatherToSliceFusion GatherToSplitFusion GeluFusion GeluFusionL1 GeluFusionL2
    GemmActivationFusion GroupQueryAttentionFusion GroupQueryAttentionPreNormFusion LayerNormFusion LayerNormFusionL1
    LayerNormFusionL2 MatMulActivationFusion MatMulAddFusion MatMulIntegerToFloatFusion MatMulNBitsFusion
    MatMulNBitsMlpFusion MatMulNBitsQkvFusion MatMulScaleFusion MatmulTransposeFusion QuickGeluFusion ReshapeFusion
    SimplifiedLayerNormFusion SkipLayerNormFusion SliceConcatToSpaceToDepthFusion SwiGluFusion

    DoubleQDQPairsRemover QDQFinalCleanupTransformer QDQPropagationTransformer QDQS8ToU8Transformer
    QDQSelectorActionTransformer WeightBiasQuantization WhereDummyDq FuseFp16InitializerToFp32NodeTransformer
    NchwcTransformer NhwcTransformer ShapeInputMerge TransposeOptimizer TransposeOptimizer_CPUExecutionProvider
    CommonSubexpressionElimination ConstantFolding ConstantSharing

    Level1_RuleBasedTransformer Level2_RuleBasedTransformer
    """.split()  # noqa: SIM905
)


def smallest_cure(cures: Callable[[Sequence[str]], bool], names: Sequence[str] = OPTIMISERS) -> list[str]:
    """Find a set of names that `cures`, and from which none can be dropped. It is empty if not even all of them do.

    Each name in it takes about log2(len(names)) tries.
    """

    def among(kept: list[str], rest: Sequence[str]) -> list[str]:
        """Choose from `rest`. `kept` does not cure alone, and does with all of `rest`."""
        if len(rest) == 1:
            return list(rest)
        first, second = list(rest[: len(rest) // 2]), rest[len(rest) // 2 :]
        late = [] if cures(kept + first) else among(kept + first, second)
        early = [] if late and cures(kept + late) else among(kept + late, first)
        return early + late

    return among([], names) if cures(names) else []
