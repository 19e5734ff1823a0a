"""The vendors that gpucert knows only by name. Their accelerators are counted, and reported as untested."""

from gpucert.inventory import registry
from gpucert.vendors.interface import Vendor


class Other(Vendor):
    name = registry.OTHER
    untested = (
        r"habana\.ai/gaudi|google\.com/tpu|aws\.amazon\.com/neuron|huawei\.com/Ascend\d+[A-Z]?|cambricon\.com/mlu"
    )


VENDOR = Other()
