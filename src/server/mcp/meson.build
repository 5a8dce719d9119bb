mcp_sources = files('face.c')
