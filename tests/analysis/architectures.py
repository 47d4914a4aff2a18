"""MACs counted from the networks' published definitions, with no ONNX file involved."""


def resnet50():
    macs, channels, side = 112 * 112 * 64 * 3 * 7 * 7, 64, 56
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            macs += side * side * channels * width
            if block == 0:  # The 3x3 convolution and the shortcut take the stride.
                side //= stride
                macs += side * side * channels * 4 * width
            macs += side * side * (9 * width * width + width * 4 * width)
            channels = 4 * width
    return macs + 2048 * 1000


def vgg19():
    macs, channels, side = 0, 3, 224
    for width, layers in ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4)):
        for _ in range(layers):
            macs += side * side * 9 * channels * width
            channels = width
        side //= 2
    return macs + 7 * 7 * 512 * 4096 + 4096 * 4096 + 4096 * 1000


def bert_base(tokens):
    projections, feed_forward, attention = 4 * 768 * 768, 2 * 768 * 3072, 2 * tokens * 768
    return 12 * tokens * (projections + feed_forward + attention)
