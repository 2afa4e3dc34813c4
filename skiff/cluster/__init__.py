"""Arrays and kernels across the devices of several daemons."""

from skiff.cluster.arrays import ClusterArray
from skiff.cluster.cluster import Cluster
from skiff.cluster.placement import ClusterDevice

__all__ = ["Cluster", "ClusterArray", "ClusterDevice"]
