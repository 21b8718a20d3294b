pytest_plugins = ["pytest_tabgate"]
