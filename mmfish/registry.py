"""Child registries of MMEngine's, under the scope ``mmfish``. Each imports its modules on first use."""

from mmengine import registry as root

from mmfish.compat import checkpoints

checkpoints.mend_mmengine_loader()


def _child(parent: root.Registry, location: str) -> root.Registry:
    return root.Registry(parent.name, parent=parent, scope="mmfish", locations=[location])


MODELS = _child(root.MODELS, "mmfish.models")
TASK_UTILS = _child(root.TASK_UTILS, "mmfish.models")
DATASETS = _child(root.DATASETS, "mmfish.datasets")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "mmfish.datasets")
TRANSFORMS = _child(root.TRANSFORMS, "mmfish.datasets")
METRICS = _child(root.METRICS, "mmfish.evaluation.metric")
RUNNERS = _child(root.RUNNERS, "mmfish.engine.runner")
LOOPS = _child(root.LOOPS, "mmfish.engine.loop")
HOOKS = _child(root.HOOKS, "mmfish.engine.hooks")
FUNCTIONS = _child(root.FUNCTIONS, "mmfish.engine.hooks")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "mmfish.engine.optimizer")
OPTIMIZERS = _child(root.OPTIMIZERS, "mmfish.engine.muon")
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS, "mmfish.engine.parameter_groups")
