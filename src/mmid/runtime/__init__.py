"""Worker pools, Dask, devices, batching and ONNX sessions."""
