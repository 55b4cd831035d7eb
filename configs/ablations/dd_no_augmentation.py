# DD Table 1: no mosaic, zoom, shift, colour change or flip.
_base_ = "../dd_iyolov8.py"

pipeline = [
    dict(type="mmfish.MosaicAffine", img_size=640, max_zoom=0, max_shift=0, plain_epochs=10**6),
    dict(type="mmdet.PackDetInputs", meta_keys=()),
]
train_dataloader = dict(dataset=dict(pipeline=pipeline))
del pipeline
