pytest_plugins = ["gpucert.plugin"]
