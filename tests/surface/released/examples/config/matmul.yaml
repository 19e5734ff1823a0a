# An ordinary pod, which `kubectl create -f` would run too. It multiplies matrices with CuPy and checks the product.
apiVersion: v1
kind: Pod
metadata:
  name: matmul
spec:
  restartPolicy: Never
  securityContext:
    runAsUser: 1001 # the image's own user
  containers:
    - name: matmul
      image: nvcr.io/nvidia/rapidsai/base:25.06-cuda12.0-py3.12
      resources:
        limits:
          nvidia.com/gpu: 1
      command: [python3, -c]
      args:
        - |
          import cupy, numpy

          side, tiles = 8192, 128
          block = numpy.random.RandomState(0).randint(-8, 9, (side // tiles, side // tiles)).astype("float32")
          matrix, square = (cupy.tile(cupy.asarray(each), (tiles, tiles)) for each in (block, block @ block * tiles))
          wrong = int(cupy.count_nonzero(matrix @ matrix != square))  # also warms the GPU up
          for _ in range(5):
              start, end = cupy.cuda.Event(), cupy.cuda.Event()
              start.record()
              product = matrix @ matrix
              end.record()
              end.synchronize()
              print(f"{2 * side**3 / cupy.cuda.get_elapsed_time(start, end) / 1e9:.3f} TFLOPS")
              wrong += int(cupy.count_nonzero(product != square))
          print(wrong, "wrong elements")
