#!/bin/sh
# Runs each example against a server on the default ports: run_all.sh HOST IMAGE
set -eu
here=$(dirname "$0")

python3 "$here/simple_grpc_infer_client.py" --url "$1:8001"
python3 "$here/simple_http_infer_client.py" --url "$1:8000"
if python3 -c 'import sys, tritonclient.grpc as triton
sys.exit(not triton.InferenceServerClient(sys.argv[1]).is_model_ready("yolov5_detect"))' "$1:8001"
then
  python3 "$here/yolo_grpc_infer_client.py" --url "$1:8001" "$2"
else
  echo "yolov5_detect is not loaded; the server's log says how to get its weights."
fi
