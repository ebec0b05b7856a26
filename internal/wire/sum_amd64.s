#include "textflag.h"

TEXT ·hasWideMultiply(SB), NOSPLIT, $0-1
	MOVL $7, AX
	XORL CX, CX
	CPUID
	BTL   $10, CX
	SETCS ret+0(FP)
	RET

// CARRY moves sum forward by the distance that factors stands for, and adds next.
#define CARRY(factors, sum, next, spare) \
	VPCLMULQDQ $0x00, factors, sum, spare; \
	VPCLMULQDQ $0x11, factors, sum, sum;   \
	VPXOR      next, spare, spare;         \
	VPXOR      spare, sum, sum

TEXT ·fold(SB), NOSPLIT, $0-56
	MOVL state+0(FP), AX
	MOVQ into+8(FP), DI
	MOVQ data_base+16(FP), SI
	MOVQ data_len+24(FP), CX
	MOVQ factors+40(FP), BX
	VBROADCASTI128 (BX), Y8
	VMOVD   AX, X0
	VMOVDQU (SI), Y4
	VMOVDQU 32(SI), Y5
	VMOVDQU 64(SI), Y6
	VMOVDQU 96(SI), Y7
	VPXOR   Y4, Y0, Y0
	VMOVDQA Y5, Y1
	VMOVDQA Y6, Y2
	VMOVDQA Y7, Y3

store:
	TESTQ   DI, DI
	JZ      advance
	VMOVDQU Y4, (DI)
	VMOVDQU Y5, 32(DI)
	VMOVDQU Y6, 64(DI)
	VMOVDQU Y7, 96(DI)
	ADDQ    $128, DI

advance:
	SUBQ    $128, CX
	JZ      merge
	ADDQ    $128, SI
	VMOVDQU (SI), Y4
	VMOVDQU 32(SI), Y5
	VMOVDQU 64(SI), Y6
	VMOVDQU 96(SI), Y7
	CARRY(Y8, Y0, Y4, Y9)
	CARRY(Y8, Y1, Y5, Y9)
	CARRY(Y8, Y2, Y6, Y9)
	CARRY(Y8, Y3, Y7, Y9)
	JMP     store

merge:
	VBROADCASTI128 16(BX), Y8
	CARRY(Y8, Y0, Y1, Y9)
	CARRY(Y8, Y0, Y2, Y9)
	CARRY(Y8, Y0, Y3, Y9)
	VEXTRACTI128 $1, Y0, X1
	VMOVDQU      32(BX), X8
	CARRY(X8, X0, X1, X9)
	MOVQ    rest+48(FP), AX
	VMOVDQU X0, (AX)
	VZEROUPPER
	RET
