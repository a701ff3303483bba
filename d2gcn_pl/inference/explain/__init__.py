"""Why a model predicts what it does: what changes when each input is taken away."""
