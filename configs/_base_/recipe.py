# The training recipe of both papers. docs/training.md says which parts they state.
custom_imports = dict(imports=["mmfish"])
default_scope = "mmyolo"
# This runner fills in all that follows from the data, the image size, the epochs and the batch size.
runner_type = "mmfish.FishRunner"

data = None  # a labelled folder; without one, generated ponds
distractors = None  # class names; drop_classes and merge_classes can be set here too
img_size = None  # takes the place of every img_size below; a test defaults to the checkpoint's
device = None  # a GPU if there is one
amp = None  # mixed precision if the device gains from it
fused = True  # on a CPU, convolutions, norms and activations run on mmfish's own kernels
cuda_graphs = False  # on one GPU, replay the network's steps in place of launching each kernel
randomness = dict(seed=0)
train_cfg = dict(type="mmfish.EpochLoop", max_epochs=100, val_interval=1)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")

train_dataloader = dict(
    batch_size=16,
    sampler=dict(type="mmfish.SeededSampler"),
    collate_fn=dict(type="yolov5_collate"),
    dataset=dict(
        type="mmfish.FishDataset",
        split="train",
        pipeline=[
            dict(type="mmfish.MosaicAffine", img_size=640),
            dict(type="mmyolo.YOLOv5HSVRandomAug"),
            dict(type="mmdet.RandomFlip", prob=0.5),
            dict(type="mmdet.PackDetInputs", meta_keys=()),
        ],
    ),
)
load_step = dict(type="LoadImageFromFile")
fit_step = dict(type="mmfish.Letterbox", img_size=640, square=False)
pack_step = dict(
    type="mmdet.PackDetInputs",
    meta_keys=(
        *("img_id", "img_path", "instances", "ori_shape", "img_shape"),
        *("scale_factor", "pad_param", "flip", "flip_direction"),
    ),
)
val_dataloader = dict(
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    dataset=dict(
        type="mmfish.FishDataset", split="val", test_mode=True, pipeline=[load_step, fit_step, pack_step]
    ),
)
# The split "test" if the data has one, else "val".
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split=None))
tta_model = dict(
    type="mmdet.DetTTAModel", tta_cfg=dict(nms=dict(type="nms", iou_threshold=0.7), max_per_img=300)
)
tta_pipeline = [
    load_step,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="mmdet.RandomFlip", prob=prob) for prob in (0.0, 1.0)],
            [fit_step],
            [pack_step],
        ],
    ),
]
del load_step, fit_step, pack_step
val_evaluator = dict(type="mmfish.FishMetric")
test_evaluator = dict(type="mmfish.FishMetric")

optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.937, nesterov=True, weight_decay=0.0005),
    constructor="mmfish.MergingConstructor",
    paramwise_cfg=dict(bias_decay_mult=0.0, norm_decay_mult=0.0),
    clip_grad=dict(max_norm=10.0),
    nominal_batch_size=64,  # gradients are summed over about this many images
)
default_hooks = dict(
    param_scheduler=dict(type="mmfish.WarmupDecayHook", warmup_epochs=3, final_lr_factor=0.01),
    ema=dict(type="mmfish.WeightAverageHook"),
    checkpoint=dict(type="mmfish.RunFolderHook", save_best="mAP50_95"),
    logger=dict(type="LoggerHook", interval=50),
    progress=dict(type="mmfish.ProgressHook"),
    visualization=dict(type="mmdet.DetVisualizationHook"),
)
custom_hooks = []
visualizer = dict(
    type="mmdet.DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer"
)
env_cfg = dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0))

load_from = None
resume = False
