# The engine on a Ray cluster: `serve run serve.yaml`. docs/hosting.md has the steps.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1  # for another address, first set CSM_STUDIO_AUTH on every node
  port: 7870
applications:
  - name: csm
    import_path: csm_core.web.engine.cluster:build
    args:
      model: unsloth/csm-1b
      slots: 64  # lines that a replica speaks together
    deployments:
      - name: Front
        num_replicas: 1
        ray_actor_options: {num_cpus: 0}
      - name: Replica
        ray_actor_options: {num_cpus: 2, num_gpus: 1}
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 40  # lines under way, for each replica
          upscale_delay_s: 15
          downscale_delay_s: 600
