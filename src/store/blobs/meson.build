blobs_sources = files('file.c')
blobs_deps = [http_dep, valkey_dep]
