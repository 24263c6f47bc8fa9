extends: core
suffix: .py
writer: writer.py:write
runner: runner.py:load
