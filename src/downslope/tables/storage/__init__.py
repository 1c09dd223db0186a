"""The model file. `schema` declares it, `content` turns records into JSON and back, `checks` asks whether they make
sense, `migration` brings older versions up to date, and `model_file` reads and writes.
"""
