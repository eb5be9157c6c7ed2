# One copy of the model on each GPU: accelerate launch --config_file ddp.yaml -m video_llms train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
mixed_precision: bf16
num_machines: 1
num_processes: 8
