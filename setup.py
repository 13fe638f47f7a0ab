"""The one thing that pyproject.toml cannot yet say in a stable way: abi3 extensions."""

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            f"pytest_gdrcopy.{name}",
            [f"pytest_gdrcopy/{name}.c"],
            depends=["pytest_gdrcopy/_native.h"],
            define_macros=[("Py_LIMITED_API", "0x030A0000")],
            extra_compile_args=["-O2"],
            py_limited_api=True,
        )
        for name in ("_native", "_timing")
    ],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
