"""Neural networks: multilayer perceptrons, trained by backpropagation."""

from downslope.models.network.fit import HIDDEN, Hidden, NetworkFit, fit_network
from downslope.models.network.layers import ACTIVATIONS
from downslope.models.network.model import Network

__all__ = ["ACTIVATIONS", "HIDDEN", "Hidden", "Network", "NetworkFit", "fit_network"]
