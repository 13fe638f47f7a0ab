"""The one thing that pyproject.toml cannot yet say in a stable way: an abi3 extension."""

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "pytest_gdrcopy._native",
            ["pytest_gdrcopy/_native.c"],
            define_macros=[("Py_LIMITED_API", "0x030A0000")],
            extra_compile_args=["-O2"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
