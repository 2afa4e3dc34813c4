"""Several daemons as one machine."""

from skiff.cluster.arrays import ClusterArray
from skiff.cluster.machine import Cluster
from skiff.cluster.placement import ClusterDevice

__all__ = ["Cluster", "ClusterArray", "ClusterDevice"]
