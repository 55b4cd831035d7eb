# The papers' tables. Each row has its name, its config, and the figures that the paper prints for it.
# `against` is the row that the others are compared with. Scores are in percent.
sd_models:
  title: SD-YOLOv8 beside other detectors
  source: the SD-YOLOv8 paper, Table 2, on its S. dumerili images
  against: YOLOv8n
  columns: [Precision, Recall, F1, mAP50, Parameters (M), GFLOPs, File (MB)]
  rows:
    Faster R-CNN: [baselines/faster_rcnn, 77.2, 78.4, 77.8, 82.3, 137.1, 370.2, 108.0]
    CenterNet: [baselines/centernet, 79.2, 79.4, 79.3, 80.1, 32.7, 70.2, 124.0]
    RetinaNet: [baselines/retinanet, 81.0, 60.5, 69.3, 56.2, 37.9, 170.1, 108.0]
    SSD: [baselines/ssd, 84.4, 89.5, 86.9, 87.0, 18.4, 15.5, 90.6]
    YOLOv4-tiny: [baselines/yolov4_tiny, 83.7, 73.4, 80.3, 84.2, 6.1, 6.9, 22.4]
    YOLOv5s: [baselines/yolov5s, 90.6, 87.8, 89.2, 93.3, 2.6, 7.7, 7.7]
    YOLOX-s: [baselines/yolox_s, 90.2, 89.6, 89.9, 94.4, 8.9, 26.6, 34.3]
    YOLOv7: [baselines/yolov7, 88.5, 89.0, 88.8, 92.4, 37.2, 105.1, 74.3]
    YOLOv8n: [baselines/yolov8n, 89.2, 88.4, 88.8, 92.2, 3.1, 8.1, 6.0]
    SD-YOLOv8: [sd_yolov8, 93.3, 88.9, 91.0, 95.7, 3.5, 12.7, 7.6]
sd_modules:
  title: SD-YOLOv8's modules
  source: the SD-YOLOv8 paper, Table 3, on its S. dumerili images
  against: YOLOv8n
  columns: [Precision, Recall, F1, mAP50, mAP50-95]
  rows:
    YOLOv8n: [baselines/yolov8n, 89.2, 88.4, 88.8, 92.5, 66.5]
    P2: [ablations/sd_p2, 90.2, 88.5, 89.4, 94.4, 67.9]
    P2 + DCN: [ablations/sd_p2_dcn, 90.1, 88.8, 89.4, 94.8, 68.9]
    P2 + BAM: [ablations/sd_p2_bam, 89.0, 88.7, 88.8, 94.6, 67.6]
    P2 + LSKA: [ablations/sd_p2_lska, 91.1, 88.0, 89.5, 94.6, 67.2]
    P2 + DCN + BAM: [ablations/sd_p2_dcn_bam, 89.6, 87.6, 88.6, 94.6, 68.2]
    P2 + DCN + LSKA: [ablations/sd_p2_dcn_lska, 90.6, 87.2, 88.9, 94.4, 68.1]
    P2 + BAM + LSKA: [ablations/sd_p2_bam_lska, 90.8, 87.0, 88.9, 94.4, 67.7]
    SD-YOLOv8: [sd_yolov8, 93.3, 88.9, 91.0, 95.7, 69.7]
sd_losses:
  title: SD-YOLOv8's box loss
  source: the SD-YOLOv8 paper, Table 4, on its S. dumerili images
  against: CIoU
  columns: [Precision, Recall, F1, mAP50, mAP50-95]
  rows:
    GIoU: [ablations/sd_giou, 91.7, 89.5, 90.4, 94.7, 69.6]
    CIoU: [ablations/sd_ciou, 90.5, 87.6, 89.0, 94.3, 68.5]
    EIoU: [ablations/sd_eiou, 91.0, 89.5, 90.2, 94.8, 68.7]
    SIoU: [ablations/sd_siou, 90.7, 88.5, 89.4, 94.8, 68.7]
    MPDIoU: [ablations/sd_mpdiou, 91.4, 87.1, 89.2, 94.6, 68.6]
    Inner-IoU: [ablations/sd_inner_iou, 91.8, 89.8, 90.8, 95.3, 69.1]
    Inner-MPDIoU: [sd_yolov8, 93.3, 88.9, 91.0, 95.7, 69.7]
dd_augmentation:
  title: DD-IYOLOv8 with and without augmentation
  source: the DD-IYOLOv8 paper, Table 1, on its dead fish images
  against: No augmentation
  columns: [Precision, Recall, AP, F1]
  rows:
    No augmentation: [ablations/dd_no_augmentation, 89.0, 80.0, 87.4, 84.2]
    Augmentation: [dd_iyolov8, 92.8, 89.4, 91.7, 91.1]
dd_learning_rate:
  title: DD-IYOLOv8's learning rate
  source: the DD-IYOLOv8 paper, Table 2, on its dead fish images
  against: Rate 0.01
  columns: [Precision, Recall, AP, F1]
  rows:
    Rate 0.1: [ablations/dd_high_rate, 82.5, 70.0, 80.9, 75.7]
    Rate 0.01: [dd_iyolov8, 92.8, 89.4, 91.7, 91.1]
    Rate 0.001: [ablations/dd_low_rate, 86.3, 86.1, 89.7, 86.2]
dd_distractors:
  title: DD-IYOLOv8 with and without distractor classes
  source: the DD-IYOLOv8 paper, Table 3, on its dead fish images
  against: Distractors as background
  columns: [Precision, Recall, AP, F1]
  rows:
    Distractors as background: [ablations/dd_no_distractors, 94.6, 81.6, 90.1, 87.6]
    Distractors as classes: [dd_iyolov8, 92.8, 89.4, 91.7, 91.1]
dd_models:
  title: DD-IYOLOv8 beside other detectors
  source: the DD-IYOLOv8 paper, Table 4, on its dead fish images
  against: YOLOv8n
  columns: [Precision, Recall, AP, F1, File (MB)]
  rows:
    Faster R-CNN: [baselines/faster_rcnn, 73.2, 46.3, 82.7, 57.4, 495]
    YOLOv5n: [baselines/yolov5n, 93.4, 87.3, 91.5, 90.2, 3.9]
    YOLOv7-tiny: [baselines/yolov7_tiny, 83.7, 76.7, 82.1, 80.0, 12.3]
    YOLOv8n: [baselines/yolov8n, 86.5, 82.7, 88.4, 84.5, 6.3]
    YOLOv10n: [baselines/yolov10n, 90.7, 81.5, 88.2, 85.8, 5.8]
    DD-IYOLOv8: [dd_iyolov8, 92.8, 89.4, 91.7, 91.1, 7.5]
dd_modules:
  title: DD-IYOLOv8's modules
  source: the DD-IYOLOv8 paper, Table 5, on its dead fish images
  against: YOLOv8n
  columns: [Precision, Recall, AP, F1]
  rows:
    YOLOv8n: [baselines/yolov8n, 86.5, 82.7, 88.4, 84.5]
    Snake: [ablations/dd_snake, 90.4, 87.3, 90.6, 88.8]
    Snake + P2: [ablations/dd_snake_p2, 89.5, 89.7, 91.8, 89.6]
    DD-IYOLOv8: [dd_iyolov8, 92.8, 89.4, 91.7, 91.1]
