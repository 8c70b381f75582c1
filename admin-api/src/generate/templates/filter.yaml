- name: penstock
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
    config:
      name: penstock
      # Should a worker's VM ever fail, it answers 503 until a new one has
      # started. FAIL_OPEN would keep serving, with no limits until a restart.
      failure_policy: FAIL_RELOAD
      vm_config:
        # Filters with the same vm_id and group share their counts.
        vm_id: penstock
        runtime: envoy.wasm.runtime.v8
{vm}
      configuration:
        "@type": type.googleapis.com/google.protobuf.StringValue
        value: |
{filter_config}
