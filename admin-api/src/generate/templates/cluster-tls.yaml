  transport_socket:
    name: envoy.transport_sockets.tls
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
      sni: {server_name}
      common_tls_context:
        validation_context:
          trusted_ca:
            filename: {authority}
          match_typed_subject_alt_names:
            - san_type: {name_type}
              matcher:
                exact: {host}
