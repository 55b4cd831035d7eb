"""A trained model as one ONNX file, in float32 or INT8."""
