# The papers' recipe with Muon in place of SGD, and a step for every batch. Inherit it beside a YOLO model.
_base_ = "recipe.py"

optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="mmfish.Muon", lr=0.004, betas=(0.9, 0.99), weight_decay=0.05),
    nominal_batch_size=16,
)
