-- Prints the mixed cases as JSON, for make_mixed_fixtures.py. Run it from the project's root.
print(require("gpuhost.base.json").encode(require("tests.support.mixed_cases")))
