"""A small builder of LLVM IR text, whose values take Python's operators.

A value is *wide* (one element for each lane) or shared by all lanes; mixing the two broadcasts. Nothing here
uses fast-math flags, so a lane's result never depends on the width. The builder writes text because
llvmlite's object model takes longer to build than LLVM takes to compile it.
"""

from evocontrol.codegen.ir.code import ALIGNMENT, Code
from evocontrol.codegen.ir.storage import Array, Variable, get_all, set_all
from evocontrol.codegen.ir.values import BITS, Operand, Value

__all__ = ["ALIGNMENT", "BITS", "Array", "Code", "Operand", "Value", "Variable", "get_all", "set_all"]
