delegate_sources += []
